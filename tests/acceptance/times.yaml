time-one-microsecond:
  source: [postgresql, "id int, v timestamp(6)", "(1,'2030-03-04 09:00:10.123900'),(2,'2030-03-04 09:00:10.5')"]
  target: [mysql, "id int, v datetime(6)", "(1,'2030-03-04 09:00:10.123901'),(2,'2030-03-04 09:00:10.500000')"]
  expect: {field_divergence: 1}
time-fraction-lost-in-the-copy:
  source: [postgresql, "id int, v timestamp(6)", "(1,'2030-03-04 09:00:10.4'),(2,'2030-03-04 09:00:10')"]
  target: [mysql, "id int, v datetime", "(1,'2030-03-04 09:00:10'),(2,'2030-03-04 09:00:10')"]
  expect: {field_divergence: 1}
time-same-instant-other-offset:
  source: [postgresql, "id int, v timestamptz", "(1,'2030-03-04 09:00:00+09'),(2,'2030-10-27 02:30:00+02')"]
  target: [csv, "id,v\n1,2030-03-04T00:00:00Z\n2,2030-10-27T02:30:00+01:00\n"]
  expect: {field_divergence: 1}
time-infinity-and-far-dates:
  source: [postgresql, "id int, v timestamp", "(1,'infinity'),(2,'infinity'),(3,'9000-06-01'),(4,'0001-01-01')"]
  target: [duckdb, "id int, v timestamp", "(1,'infinity'),(2,'9999-12-31 23:59:59.999999'),(3,'9000-06-01'),(4,'0001-01-01')"]
  expect: {field_divergence: 1}
time-zero-date:
  source: [mysql, "id int, v date", "(1,'0000-00-00'),(2,'2030-00-05'),(3,'2030-01-05')"]
  target: [postgresql, "id int, v date", "(1,NULL),(2,NULL),(3,'2030-01-05')"]
  expect: {field_divergence: 2}
