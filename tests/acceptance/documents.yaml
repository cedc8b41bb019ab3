nested-json-by-value:
  source: [postgresql, "id int, v jsonb", "(1,'{\"k\":1,\"j\":[1,2]}'),(2,'[1,2]'),(3,'null'),(4,'{\"n\":1.0}')"]
  target: [sqlite, "id int, v text", "(1,'{\"j\":[1, 2],\"k\":1}'),(2,'[2,1]'),(3,NULL),(4,'{\"n\":1}')"]
  expect: {field_divergence: 2}
nested-array-shape:
  source: [postgresql, "id int, v int[]", "(1,'{{5,6},{7,8}}'),(2,'{1,NULL}'),(3,'{}')"]
  target: [parquet, "id int, v int[]", "(1,[5,6,7,8]),(2,[1,NULL]),(3,NULL)"]
  expect: {field_divergence: 2}
document-decimal128-and-absent-field:
  source: [postgresql, "id int, amount numeric(38,9), note text", "(1,1234.500000000,NULL),(2,7,NULL),(3,7,NULL)"]
  target: [mongodb, '[{"id":1,"amount":{"$numberDecimal":"1234.5"}},{"id":2,"amount":7,"note":null},{"id":3,"amount":7.0,"note":""}]']
  expect: {field_divergence: 1, columns: [note]}
document-mixed-types-in-a-field:
  source: [mongodb, '[{"id":1,"v":2},{"id":2,"v":2.7},{"id":3,"v":"2"}]']
  target: [postgresql, "id int, v int", "(1,2),(2,2),(3,2)"]
  expect: {field_divergence: 2}
document-mixed-types-in-the-key:
  source: [mongodb, '[{"_id":5,"v":1},{"_id":"five","v":1},{"_id":{"$oid":"0123456789abcdef01234567"},"v":1}]']
  target: [mongodb, '[{"_id":{"$oid":"0123456789abcdef01234567"},"v":1}]']
  args: --key _id
  expect: {missing: 2}
