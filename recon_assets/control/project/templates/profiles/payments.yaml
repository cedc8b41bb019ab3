version: 1
name: payments
description: Payments in the core database against their copy in the lake.
source: {resource: core, table: payments}
targets:
  lake: {resource: lake}
key: [payment_id]
version_column: updated_at
equality: exact
sensitive: [debtor_iban]
window: {column: updated_at, timezone: Asia/Riyadh, start: 2026-01-01}
schedule: {daily: "02:00"}
