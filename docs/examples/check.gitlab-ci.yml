manifests:
  image: node:24
  script:
    - npm ci
    - node_modules/.bin/shipstep check deploy/ -o junit > shipstep.xml
  artifacts:
    when: always
    reports:
      junit: shipstep.xml
