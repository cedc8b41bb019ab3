key-punctuation-under-a-linguistic-collation:
  source: [postgresql, 'id text COLLATE "en-US-x-icu" PRIMARY KEY, v int', "('k-a',1),('k_a',2),('ka',3),('K b',4),('k.c',5)"]
  target: [mysql, "id varchar(9) COLLATE utf8mb4_bin PRIMARY KEY, v int", "('k-a',1),('k_a',2),('ka',3),('K b',4),('k.c',5)"]
  expect: {assurance: verified}
key-composite-case-insensitive-collation:
  source: [mysql, "id varchar(9) COLLATE utf8mb4_general_ci, n int, v int, PRIMARY KEY (id, n)", "('m',1,1),('N',1,2),('o',1,3),('P',2,4)"]
  target: [postgresql, 'id text COLLATE "C", n int, v int', "('m',1,1),('N',1,2),('o',1,9),('P',2,4)"]
  args: --key id,n
  expect: {field_divergence: 1, columns: [v]}
key-differs-only-in-case:
  source: [mysql, "id varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v int", "('abc',1)"]
  target: [postgresql, "id text, v int", "('ABC',1)"]
  expect: {missing: 1, phantom: 1}
key-uuid-against-upper-case-text:
  source: [postgresql, "id uuid PRIMARY KEY, v int", "('a1a1a1a1-0000-4000-8000-00000000000f',1),('0f0f0f0f-0000-4000-8000-0000000000aa',2)"]
  target: [mysql, "id char(36) PRIMARY KEY, v int", "('A1A1A1A1-0000-4000-8000-00000000000F',1),('0F0F0F0F-0000-4000-8000-0000000000AA',2)"]
  expect: {}
key-text-that-only-looks-like-uuids:
  source: [postgresql, "id text, v int", "('a1a1a1a1-0000-4000-8000-00000000000f',1)"]
  target: [mysql, "id varchar(36), v int", "('a1a1a1a1-0000-4000-8000-00000000000f',1),('pending',2)"]
  expect: {phantom: 1}
key-zero-and-negative:
  source: [mysql, "id bigint PRIMARY KEY, v int", "(-7,1),(0,1),(4,1)"]
  target: [postgresql, "id bigint PRIMARY KEY, v int", "(4,1)"]
  expect: {missing: 2}
key-huge-gap:
  source: [postgresql, "id bigint PRIMARY KEY, v int", "(-9223372036854775808,0),(1,1),(2,2),(9223372036854775807,3)"]
  target: [parquet, "id bigint, v int", "(9223372036854775807,4),(2,2),(1,1),(-9223372036854775808,0)"]
  expect: {field_divergence: 1}
key-of-ten-columns:
  source: [duckdb, "a int,b int,c int,d int,e int,f int,g int,h int,i int,j int,v int", "(1,1,1,1,1,1,1,1,1,1,0),(50,50,50,50,50,50,50,50,50,50,0),(99,9,99,9,99,9,99,9,99,9,0)"]
  target: [sqlite, "a int,b int,c int,d int,e int,f int,g int,h int,i int,j int,v int", "(1,1,1,1,1,1,1,1,1,1,0),(50,50,50,50,50,50,50,50,50,50,0),(99,9,99,9,99,9,99,9,99,9,0)"]
  args: --key a,b,c,d,e,f,g,h,i,j
  expect: {}
key-null-and-empty-in-composite:
  source: [postgresql, "id int, k text, v int", "(8,NULL,1),(8,'',2),(NULL,NULL,3)"]
  target: [duckdb, "id int, k text, v int", "(8,'',2),(NULL,NULL,4),(8,NULL,1)"]
  args: --key id,k
  expect: {field_divergence: 1, says: null_key}
key-beyond-64-bits:
  source: [postgresql, "id numeric(30) PRIMARY KEY, v int", "(10000000000000000000000001,1),(10000000000000000000000002,2)"]
  target: [mysql, "id decimal(30) PRIMARY KEY, v int", "(10000000000000000000000001,1),(10000000000000000000000002,2)"]
  expect: {}
key-binary:
  source: [mysql, "id binary(4) PRIMARY KEY, v int", "(X'FF008000',1),(X'00000001',2),(X'7F000000',3)"]
  target: [postgresql, "id bytea PRIMARY KEY, v int", "('\\xff008000',1),('\\x00000001',2),('\\x7f000000',4)"]
  expect: {field_divergence: 1}
key-found-from-the-primary-key:
  source: [postgresql, "a int, b text, v int, PRIMARY KEY (b, a)", "(1,'x',1),(1,'y',2)"]
  target: [sqlite, "a int, b text, v int, PRIMARY KEY (b, a)", "(1,'x',1),(1,'y',3)"]
  args: ""
  expect: {field_divergence: 1}
