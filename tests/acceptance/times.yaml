time-same-instant-other-offset:
  source: [postgresql, "id int, v timestamptz", "(1,'2030-03-04 09:00:00+09'),(2,'2030-10-27 02:30:00+02')"]
  target: [csv, "id,v\n1,2030-03-04T00:00:00Z\n2,2030-10-27T02:30:00+01:00\n"]
  expect: {field_divergence: 1}
