number-a-cent-in-a-billion:
  source: [postgresql, "id int, v numeric(18,2)", "(1,1000000000.01)"]
  target: [parquet, "id int, v decimal(18,2)", "(1,1000000000.02)"]
  expect: {field_divergence: 1}
number-above-2-to-the-53-beside-a-null:
  source: [postgresql, "id int, v bigint", "(1,9007199254740993),(2,NULL)"]
  target: [parquet, "id int, v bigint", "(1,9007199254740992),(2,NULL)"]
  expect: {field_divergence: 1}
number-float-specials:
  source: [postgresql, "id int, v float8", "(1,'NaN'),(2,'Infinity'),(3,'-0'),(4,'NaN'),(5,0.30000000000000004)"]
  target: [parquet, "id int, v double", "(1,'NaN'::double),(2,'Infinity'::double),(3,0::double),(4,NULL),(5,0.3::double)"]
  expect: {field_divergence: 2}
number-float-against-decimal:
  source: [sqlite, "id int, v real", "(1,0.1),(2,19.99),(3,0.1)"]
  target: [postgresql, "id int, v numeric(20,12)", "(1,0.1),(2,19.99),(3,0.100000000001)"]
  expect: {field_divergence: 1}
