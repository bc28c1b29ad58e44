releases:
  - name: platform
    namespace: platform
    chart: ../charts/platform
    # Up to 6.1.0 these objects were applied with kubectl, so Helm has to adopt them.
    takeOwnership: true
