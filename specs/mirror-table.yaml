# Keeps the table `people` equal to the one whose changes Debezium puts on a topic. The source has no
# `schema`, so it decodes the table's own columns.
version: 1
name: mirror-table
spec:
  resources:
    kafka: {type: kafka, bootstrap_servers: "${KAFKA:-localhost:9092}"}
    db: {type: postgres, url: "${POSTGRES:-postgres://shop@localhost/shop}", password: {env: SHOP_PASSWORD}}
  computations:
    read:
      source: {type: kafka, resource: kafka, topic: shop.public.people, envelope: debezium}
      output: people
  sinks:
    load: {type: postgres, input: people, resource: db, table: people, upsert: true}
