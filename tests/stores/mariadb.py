from tests.servers.mysql import start_mariadb
from tests.stores import mysql


def open_store(folder):
    return mysql.open_store(folder, start_mariadb)
