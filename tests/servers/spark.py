"""A Spark Connect server, from PySpark's own files."""

import socket
from contextlib import contextmanager
from importlib.resources import files

from tests.servers import java
from tests.servers.process import HOST, Sandbox


@contextmanager
def start(more_settings=None):
    environment = {
        "JAVA_HOME": str(java.home()),
        "SPARK_HOME": str(files("pyspark")),
        "SPARK_LOCAL_IP": HOST,
    }
    with Sandbox("spark", environment, as_nobody=False) as box:
        settings = {
            "spark.connect.grpc.binding.address": HOST,
            "spark.connect.grpc.binding.port": box.port,
            "spark.driver.host": HOST,
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            **(more_settings or {}),
        }
        command = [
            *(
                files("pyspark") / "bin/spark-submit",
                "--master",
                "local[2]",
                "--driver-memory",
                "2g",
            ),
            *(
                part
                for setting in settings.items()
                for part in ("--conf", "{}={}".format(*setting))
            ),
            *(
                "--class",
                "org.apache.spark.sql.connect.service.SparkConnectServer",
                "spark-internal",
            ),
        ]
        with box.serving(command, lambda: socket.create_connection((HOST, box.port)).close()):
            yield f"sc://{HOST}:{box.port}"
