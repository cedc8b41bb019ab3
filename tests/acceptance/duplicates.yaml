duplicates-alike-in-another-order:
  source: [parquet, "id int, v text", "(3,'x'),(3,'y')"]
  target: [csv, "id,v\n3,y\n3,x\n"]
  expect: {says: duplicate_key}
duplicates-that-cancel-under-xor:
  source: [postgresql, "id int, v text", "(1,'a'),(2,'b'),(2,'b')"]
  target: [postgresql, "id int, v text", "(1,'a'),(3,'c'),(3,'c')"]
  expect: {missing: 2, phantom: 2}
duplicates-delivered-twice-more:
  source: [postgresql, "id int, v text", "(6,'q'),(7,'r')"]
  target: [mysql, "id int, v text", "(6,'q'),(6,'q'),(6,'q'),(7,'r')"]
  expect: {phantom: 2}
duplicates-keyless-bag:
  source: [postgresql, "a int, b text", "(1,'x'),(1,'x'),(2,NULL)"]
  target: [parquet, "a int, b text", "(2,NULL),(1,'x'),(2,NULL)"]
  args: --mode bag
  expect: {missing: 1, phantom: 1}
duplicates-keyless-set:
  source: [postgresql, "a int, b text", "(1,'x'),(1,'x'),(2,NULL)"]
  target: [parquet, "a int, b text", "(2,NULL),(1,'x'),(2,NULL)"]
  args: --mode set
  expect: {}
