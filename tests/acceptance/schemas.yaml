schema-column-absent-from-the-copy:
  source: [postgresql, "id int, amount int, fee int", "(1,2,3)"]
  target: [parquet, "id int, amount int", "(1,2)"]
  expect: {exit: 3, says: fee}
schema-mistyped-column-name:
  source: [postgresql, "id int, amount int", "(1,2)"]
  target: [postgresql, "id int, amount int", "(1,3)"]
  args: --key id --columns amuont
  expect: {exit: 2, says: amuont}
schema-both-sides-empty:
  source: [sqlite, "id int, v text"]
  target: [parquet, "id int, v text"]
  expect: {says: empty}
schema-sqlite-text-in-an-integer-column:
  source: [sqlite, "id int, v integer", "(1,4),(2,'n/a')"]
  target: [postgresql, "id int, v int", "(1,4),(2,NULL)"]
  expect: {field_divergence: 1}
