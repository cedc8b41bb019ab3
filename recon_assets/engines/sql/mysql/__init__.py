"""The engine for MySQL 8 and later, and MariaDB 10.6 and later."""
