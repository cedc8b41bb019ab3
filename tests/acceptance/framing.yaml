framing-text-slides-between-columns:
  source: [postgresql, "id int, a text, b text", "(1,'sun','day'),(2,'p|','q'),(3,E'x\\x1f','y')"]
  target: [postgresql, "id int, a text, b text", "(1,'sund','ay'),(2,'p','|q'),(3,'x',E'\\x1fy')"]
  expect: {field_divergence: 3, columns: [a, b]}
framing-text-slides-between-rows:
  source: [postgresql, "id int PRIMARY KEY, a text", "(1,'ab'),(2,'c')"]
  target: [parquet, "id int, a text", "(1,'a'),(2,'bc')"]
  expect: {field_divergence: 2}
framing-null-moves-between-rows:
  source: [postgresql, "id int PRIMARY KEY, v int", "(1,NULL),(2,5)"]
  target: [postgresql, "id int PRIMARY KEY, v int", "(1,5),(2,NULL)"]
  expect: {field_divergence: 2}
