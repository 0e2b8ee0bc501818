# The order service.
name: café
timeout: 1m30s
debug: true
ratio: 0.25
hosts:
  - a.example
  - b.example
db:
  addr: 192.0.2.7
  max-conns: 20
labels:
  team: orders
