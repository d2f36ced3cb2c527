# Keeps the table `orders` filled from a topic of JSON, exactly once, with each order's latest
# version. The source has no `schema`, so it decodes the table's own columns.
version: 1
name: orders-table
spec:
  resources:
    kafka: {type: kafka, bootstrap_servers: "${KAFKA:-localhost:9092}"}
    db: {type: postgres, url: "${POSTGRES:-postgres://shop@localhost/shop}", password: {env: SHOP_PASSWORD}}
  computations:
    read:
      source: {type: kafka, resource: kafka, topic: orders}
      output: orders
  sinks:
    load: {type: postgres, input: orders, resource: db, table: orders, primary_key: [id]}
