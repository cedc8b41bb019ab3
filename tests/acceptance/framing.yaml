framing-text-slides-between-columns:
  source: [postgresql, "id int, a text, b text", "(1,'sun','day'),(2,'p|','q'),(3,E'x\\x1f','y')"]
  target: [postgresql, "id int, a text, b text", "(1,'sund','ay'),(2,'p','|q'),(3,'x',E'\\x1fy')"]
  expect: {field_divergence: 3, columns: [a, b]}
framing-text-slides-between-rows:
  source: [postgresql, "id int PRIMARY KEY, a text", "(1,'ab'),(2,'c')"]
  target: [parquet, "id int, a text", "(1,'a'),(2,'bc')"]
  expect: {field_divergence: 2}
framing-values-swapped-between-rows:
  source: [postgresql, "id int PRIMARY KEY, v numeric(9,2)", "(1,10.00),(2,20.00)"]
  target: [mysql, "id int PRIMARY KEY, v decimal(9,2)", "(1,20.00),(2,10.00)"]
  expect: {field_divergence: 2}
framing-null-moves-between-rows:
  source: [postgresql, "id int PRIMARY KEY, v int", "(1,NULL),(2,5)"]
  target: [postgresql, "id int PRIMARY KEY, v int", "(1,5),(2,NULL)"]
  expect: {field_divergence: 2}
framing-null-against-its-stand-ins:
  source: [mysql, "id int, v varchar(9), n int", "(1,NULL,1),(2,NULL,1),(3,NULL,1),(4,NULL,1),(5,'a',NULL)"]
  target: [postgresql, "id int, v text, n int", "(1,'',1),(2,'NULL',1),(3,'<null>',1),(4,'\\N',1),(5,'a',0)"]
  expect: {field_divergence: 5}
framing-last-character-of-a-long-value:
  source: [postgresql, "id int, v text", "(1,repeat('z',2000000)||'a')"]
  target: [mysql, "id int, v longtext", "(1,concat(repeat('z',2000000),'b'))"]
  expect: {field_divergence: 1}
