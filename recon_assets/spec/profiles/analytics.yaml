# For warehouses and sensor data, where sums and casts move last digits. Results are `approximate`.
name: analytics
version: 1
extends: exact
types:
  float:
    # Only where a side is a float. Two decimal columns stay exact.
    rel_tol: 1e-9
  timestamp:
    time_tol: 1ms
  text:
    unicode: NFC
