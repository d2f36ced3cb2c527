"""The Kafka broker that every engine reads from and writes to."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import psutil
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

import servers
import services

PARTITIONS = 4
TIMEOUT = 60


@dataclass(frozen=True)
class Broker:
    address: str
    process: psutil.Process

    def create(self, topic: str, partitions: int = PARTITIONS) -> None:
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 3})
        admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result(TIMEOUT)
        # The controller answers before the broker leads the new partitions.
        with closing(self.consumer("read_uncommitted")) as consumer:
            servers.until(
                lambda: is_led(consumer, topic, partitions),
                f"leaders for {topic}",
                patience=TIMEOUT,
            )

    def delete(self, topic: str) -> None:
        """With the topics whose names begin with its own and a dash."""
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 3})
        names = admin.list_topics(timeout=TIMEOUT).topics
        doomed = [name for name in names if f"{name}-".startswith(f"{topic}-")]
        for deletion in admin.delete_topics(doomed).values():
            deletion.result(TIMEOUT)

    def fill(
        self,
        topic: str,
        messages: Iterable[tuple[str | None, str]],
        last: tuple[str, str] | None = None,
        partitions: int = PARTITIONS,
    ) -> None:
        """Messages with no key go to the partitions in turn, so all cover one span of time."""

        def refuse(error: KafkaError | None, _: Message) -> None:
            raise KafkaException(error)

        producer = Producer(
            {
                "bootstrap.servers": self.address,
                "compression.type": "lz4",
                "enable.idempotence": True,
                "linger.ms": 50,
                # A new broker makes it warn that it is retrying.
                "log_level": 3,
                "delivery.report.only.error": True,
                "on_delivery": refuse,
            }
        )
        for index, (key, value) in enumerate(messages):
            partition = (index if key is None else crc32(key.encode())) % partitions
            while True:
                try:
                    producer.produce(topic, value, key, partition)
                    break
                except BufferError:
                    producer.poll(0.02)
        producer.flush()
        if last:
            for partition in range(partitions):
                producer.produce(topic, last[1], last[0], partition)
            producer.flush()

    def consumer(self, isolation: str) -> Consumer:
        return Consumer(
            {
                "bootstrap.servers": self.address,
                "group.id": "bench",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.queue.backoff.ms": 10,
                "isolation.level": isolation,
            }
        )

    def save_committed(self, topic: str, path: Path) -> int:
        """Writes and counts what `read_committed` sees, a JSON object for each record."""
        count = 0
        with closing(self.consumer("read_committed")) as consumer, path.open("wb") as file:
            unread = set(range(PARTITIONS))
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
            while unread:
                for message in consumer.consume(10_000, 0.2):
                    if (error := message.error()) is None:
                        key = (message.key() or b"").replace(b'"', b'\\"')
                        record = (count, key, message.value() or b"null")
                        file.write(b'{"number":%d,"key":"%b","value":%b}\n' % record)
                        count += 1
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unread -= {message.partition()}
                    else:
                        raise KafkaException(error)
        return count


def end_offsets(consumer: Consumer, topic: str, count: int = PARTITIONS) -> int:
    """The sum of the partitions' end offsets."""
    partitions = (TopicPartition(topic, number) for number in range(count))
    return sum(consumer.get_watermark_offsets(partition, TIMEOUT)[1] for partition in partitions)


def is_led(consumer: Consumer, topic: str, partitions: int) -> bool:
    try:
        end_offsets(consumer, topic, partitions)
    except KafkaException:
        return False
    return True


@contextmanager
def started(folder: Path, *jvm_options: str) -> Iterator[Broker]:
    jvm = " ".join(["-Xms1g -Xmx1g -XX:+UseParallelGC", *jvm_options])
    with services.started("kafka", folder, TAILRACE_KAFKA_JVM=jvm) as kafka:
        yield Broker(kafka.address, kafka.process)
