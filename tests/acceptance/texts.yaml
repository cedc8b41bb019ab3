text-padding-leaked-into-the-copy:
  source: [postgresql, "id int, v char(6)", "(1,'ok'),(2,'ok')"]
  target: [parquet, "id int, v text", "(1,'ok    '),(2,'ok')"]
  expect: {field_divergence: 1}
text-case-space-newline-and-normal-form:
  source: [mysql, "id int, v varchar(20)", "(1,'pear'),(2,'end '),(3,'end\\n'),(4,'cr\u00e8me'),(5,'cr\u00e8me')"]
  target: [postgresql, "id int, v text", "(1,'PEAR'),(2,'end'),(3,'end'),(4,'cre\u0300me'),(5,'cr\u00e8me')"]
  expect: {field_divergence: 4}
text-latin1-column:
  source: [mysql, "id int, v varchar(9) CHARACTER SET latin1", "(1,'ñ€'),(2,'ñ')"]
  target: [postgresql, "id int, v text", "(1,'ñ€'),(2,'Ã±')"]
  expect: {field_divergence: 1}
text-emoji-and-nul:
  source: [mysql, "id int, v varchar(9)", "(1,'🐢'),(2,'🐢'),(3,'a\\0b')"]
  target: [postgresql, "id int, v text", "(1,'🐢'),(2,'?'),(3,'a')"]
  expect: {field_divergence: 2}
