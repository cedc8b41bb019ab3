number-a-cent-in-a-billion:
  source: [postgresql, "id int, v numeric(18,2)", "(1,1000000000.01)"]
  target: [parquet, "id int, v decimal(18,2)", "(1,1000000000.02)"]
  expect: {field_divergence: 1}
number-last-of-38-digits:
  source: [postgresql, "id int, v numeric(38,9)", "(1,12345678901234567890123456789.000000001)"]
  target: [mysql, "id int, v decimal(38,9)", "(1,12345678901234567890123456789.000000002)"]
  expect: {field_divergence: 1}
number-above-2-to-the-53-beside-a-null:
  source: [postgresql, "id int, v bigint", "(1,9007199254740993),(2,NULL)"]
  target: [parquet, "id int, v bigint", "(1,9007199254740992),(2,NULL)"]
  expect: {field_divergence: 1}
number-same-value-other-scale:
  source: [postgresql, "id int, a numeric, b int", "(1,-0.3,100),(2,1234.500000000,0)"]
  target: [mysql, "id bigint, a decimal(8,2), b decimal(9,3)", "(1,-0.30,100.000),(2,1234.5,0)"]
  expect: {assurance: verified}
number-digits-lost-in-the-copy:
  source: [postgresql, "id int, v numeric(12,4)", "(1,10.1249),(2,10.1200)"]
  target: [mysql, "id int, v decimal(10,2)", "(1,10.12),(2,10.12)"]
  expect: {field_divergence: 1}
number-unsigned-bigint:
  source: [mysql, "id int, v bigint unsigned", "(1,18446744073709551615),(2,18446744073709551615)"]
  target: [postgresql, "id int, v numeric(20)", "(1,18446744073709551614),(2,18446744073709551615)"]
  expect: {field_divergence: 1}
number-float-specials:
  source: [postgresql, "id int, v float8", "(1,'NaN'),(2,'Infinity'),(3,'-0'),(4,'NaN'),(5,0.30000000000000004)"]
  target: [parquet, "id int, v double", "(1,'NaN'::double),(2,'Infinity'::double),(3,0::double),(4,NULL),(5,0.3::double)"]
  expect: {field_divergence: 2}
number-float-against-decimal:
  source: [sqlite, "id int, v real", "(1,0.1),(2,19.99),(3,0.1)"]
  target: [postgresql, "id int, v numeric(20,12)", "(1,0.1),(2,19.99),(3,0.100000000001)"]
  expect: {field_divergence: 1}
number-numeric-nan:
  source: [postgresql, "id int, v numeric(8,3)", "(1,'NaN'),(2,'NaN'),(3,1.5)"]
  target: [duckdb, "id int, v decimal(8,3)", "(1,0),(2,NULL),(3,1.5)"]
  expect: {field_divergence: 2}
number-tolerance-across-a-grid-line:
  source: [postgresql, "id int, v numeric(9,4)", "(1,1.0049),(2,1.0000)"]
  target: [parquet, "id int, v decimal(9,4)", "(1,1.0051),(2,1.0100)"]
  args: --key id --abs-tol v=0.01
  expect: {assurance: approximate}
number-just-past-the-tolerance:
  source: [postgresql, "id int, v numeric(9,4)", "(1,1.0000)"]
  target: [parquet, "id int, v decimal(9,4)", "(1,1.0101)"]
  args: --key id --abs-tol v=0.01
  expect: {field_divergence: 1}
number-tinyint-is-not-a-boolean:
  source: [mysql, "id int, v tinyint(1)", "(1,1),(2,0),(3,NULL),(4,3)"]
  target: [postgresql, "id int, v boolean", "(1,true),(2,false),(3,NULL),(4,true)"]
  expect: {field_divergence: 1}
