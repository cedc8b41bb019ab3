schema-awkward-names-in-another-order:
  source: [postgresql, '"order" int, "net-pay" int, "pct%" int, "a""b" int, id int', "(1,2,3,4,1)"]
  target: [mysql, 'ID int, `a"b` int, `pct%` int, `net-pay` int, `order` int', "(1,4,9,2,1)"]
  expect: {field_divergence: 1, columns: ["pct%"]}
schema-column-absent-from-the-copy:
  source: [postgresql, "id int, amount int, fee int", "(1,2,3)"]
  target: [parquet, "id int, amount int", "(1,2)"]
  expect: {exit: 3, says: fee}
schema-text-against-integer:
  source: [postgresql, "id int, branch text", "(1,'1')"]
  target: [mysql, "id int, branch int", "(1,1)"]
  expect: {exit: 3, says: branch}
schema-mistyped-column-name:
  source: [postgresql, "id int, amount int", "(1,2)"]
  target: [postgresql, "id int, amount int", "(1,3)"]
  args: --key id --columns amuont
  expect: {exit: 2, says: amuont}
schema-one-side-empty:
  source: [postgresql, "id int PRIMARY KEY, v text", "(1,'a')"]
  target: [mysql, "id int PRIMARY KEY, v text"]
  expect: {missing: 1}
schema-both-sides-empty:
  source: [sqlite, "id int, v text"]
  target: [parquet, "id int, v text"]
  expect: {says: empty}
schema-sqlite-text-in-an-integer-column:
  source: [sqlite, "id int, v integer", "(1,4),(2,'n/a')"]
  target: [postgresql, "id int, v int", "(1,4),(2,NULL)"]
  expect: {field_divergence: 1}
