text-padding-leaked-into-the-copy:
  source: [postgresql, "id int, v char(6)", "(1,'ok'),(2,'ok')"]
  target: [parquet, "id int, v text", "(1,'ok    '),(2,'ok')"]
  expect: {field_divergence: 1}
