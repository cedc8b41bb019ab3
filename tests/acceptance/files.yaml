file-european-spreadsheet-export:
  source: [postgresql, "id int, amount numeric(12,2), payee text, paid date", "(1,1234.50,'Müller','2030-01-31'),(2,-7.25,'Peña','2030-02-01')"]
  target: [csv, "Payments for January\r\n\r\nID;Amount;Payee;Paid\r\n1;1.234,50;Müller;31.01.2030\r\n2;-7,25;Peña;01.02.2030\r\n;;;\r\n", cp1252]
  expect: {}
file-leading-zeros-stay:
  source: [postgresql, "id int, code text", "(1,'007'),(2,'007'),(3,'NA')"]
  target: [csv, "\uFEFFid,code\n1,007\n2,7\n3,NA\n"]
  expect: {field_divergence: 1}
file-ambiguous-dates:
  source: [postgresql, "id int, paid date", "(1,'2030-03-04'),(2,'2030-05-06')"]
  target: [csv, "id,paid\n1,03/04/2030\n2,05/06/2030\n"]
  expect: {exit: 2, says: paid}
