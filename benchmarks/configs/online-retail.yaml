# Online Retail (UCI). Give events.path, items.path and workspace with --set.
name: online-retail
events:
  path: days
  user: CustomerID
  item: StockCode
  time: InvoiceDate
  where: Quantity > 0 AND UnitPrice > 0 AND StockCode RLIKE '^[0-9]{5}'
items: {path: products.csv, id: StockCode, text: [Description]}
