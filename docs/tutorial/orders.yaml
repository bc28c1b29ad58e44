apiVersion: shop.example.com/v1
kind: Order
metadata:
  name: first
  namespace: shop
spec:
  item: teapot
