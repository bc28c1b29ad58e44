releases:
  - name: shop
    namespace: shop
    chart: charts/shop-1.0.0
    values: [values.yaml]
