storage:
  dir: hotfoot-data

tables:
  orders:                 # client.py sends these
    hashBy: customer
    ttl: 24h
  receipts:               # handler.py emits these
    hashBy: customer
    ttl: 24h
  views:                  # client.py sends these too
    ttl: 24h
  sessions:               # handler.py emits one when a visitor has gone idle
    ttl: 24h

state:
  customers:              # a document and sorted maps for each customer
    from: orders
    key: customer
    endpoint:
      url: http://127.0.0.1:8090
  visitors:               # each visitor's open session
    from: views
    key: visitor
    endpoint:
      url: http://127.0.0.1:8090
