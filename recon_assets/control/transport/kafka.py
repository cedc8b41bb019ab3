"""Loads and configures Kafka's client, which is an optional extra."""

import re
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any

from recon_assets.spec.control import Kafka
from recon_assets.spec.environment import expand
from recon_assets.support.errors import InputError, missing_extra

KafkaSettings = Mapping[str, object]

# Options of the Java client, with the words by which librdkafka's errors refer to them.
_JAVA_ONLY = {"sasl.jaas.config": "Java JAAS", "ssl.truststore.location": "Java TrustStores"}
_WITHOUT_TLS = "plaintext", "sasl_plaintext"


def library() -> ModuleType:
    try:
        import confluent_kafka
    except ModuleNotFoundError:
        raise missing_extra("Kafka", "kafka") from None
    return confluent_kafka


def client(
    kind: Callable[[KafkaSettings], Any],
    cluster: Kafka,
    defaults: KafkaSettings,
    fixed: KafkaSettings,
) -> Any:
    """Create a consumer or a producer. The user's options override `defaults` but not `fixed`."""
    given = {"bootstrap.servers": cluster.brokers, **cluster.options}
    options = {name: expand(text, f"Kafka's {name}") for name, text in given.items()}
    quiet = {"client.id": "recon", "enable.metrics.push": False, "log_level": 2}
    check_tls({name: text for name, text in options.items() if name not in _JAVA_ONLY})
    try:
        return kind({**quiet, **defaults, **options, **fixed})
    except (library().KafkaException, TypeError, ValueError) as error:
        raise InputError(_refusal(str(error), cluster.options)) from None


def check_tls(options: Mapping[str, str]) -> None:
    """Refuse options that ask for TLS where `security.protocol` would leave them unused."""
    if options.get("security.protocol", "plaintext").lower() not in _WITHOUT_TLS:
        return
    asking = [name for name in options if re.match(r"(enable\.)?ssl\.", name)]
    if "ssl://" in options.get("bootstrap.servers", "").lower():
        asking.append("bootstrap.servers")
    if asking:
        raise InputError(
            f"Kafka's option `{asking[0]}` asks for TLS, which needs `security.protocol` to be "
            "ssl or sasl_ssl."
        )


def _refusal(said: str, options: Collection[str]) -> str:
    """Name the refused option. The client's own message is withheld, as it can quote a secret."""
    named = (name for name in options if _JAVA_ONLY.get(name, name) in said)
    if not (name := max(named, key=len, default=None)):
        return f"Kafka's client refuses these options together: {', '.join(options)}."
    if name in _JAVA_ONLY or "No such configuration property" in said:
        return f"Kafka's client has no option `{name}`. It takes librdkafka's names."
    return f"Kafka's client refuses the value of the option `{name}`."
