jobs: 1
name: orders
range_rows: 1
sensitive:
- id
source:
  resource: core
  table: t
targets:
  copy:
    resource: copy
    table: t
version: 1
version_column: at
window:
  column: at
  start: '2026-03-02'
