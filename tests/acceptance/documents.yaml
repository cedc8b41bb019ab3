nested-json-by-value:
  source: [postgresql, "id int, v jsonb", "(1,'{\"k\":1,\"j\":[1,2]}'),(2,'[1,2]'),(3,'null'),(4,'{\"n\":1.0}')"]
  target: [sqlite, "id int, v text", "(1,'{\"j\":[1, 2],\"k\":1}'),(2,'[2,1]'),(3,NULL),(4,'{\"n\":1}')"]
  expect: {field_divergence: 2}
nested-array-shape:
  source: [postgresql, "id int, v int[]", "(1,'{{5,6},{7,8}}'),(2,'{1,NULL}'),(3,'{}')"]
  target: [parquet, "id int, v int[]", "(1,[5,6,7,8]),(2,[1,NULL]),(3,NULL)"]
  expect: {field_divergence: 2}
