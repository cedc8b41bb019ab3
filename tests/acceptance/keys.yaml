key-huge-gap:
  source: [postgresql, "id bigint PRIMARY KEY, v int", "(-9223372036854775808,0),(1,1),(2,2),(9223372036854775807,3)"]
  target: [parquet, "id bigint, v int", "(9223372036854775807,4),(2,2),(1,1),(-9223372036854775808,0)"]
  expect: {field_divergence: 1}
key-found-from-the-primary-key:
  source: [postgresql, "a int, b text, v int, PRIMARY KEY (b, a)", "(1,'x',1),(1,'y',2)"]
  target: [sqlite, "a int, b text, v int, PRIMARY KEY (b, a)", "(1,'x',1),(1,'y',3)"]
  args: ""
  expect: {field_divergence: 1}
