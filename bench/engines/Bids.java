import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.Cancellable;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/**
 * The workloads on bids, for Kafka Streams. Arguments: WORKLOAD PARTITIONS, the input and output of
 * the warm-up, those of the job, and [SETTING=VALUE]...
 */
public final class Bids {
  private static final JsonFactory JSON = new JsonFactory();
  private static final Duration GRACE = Duration.ofSeconds(1);
  private static final Duration GAP = Duration.ofSeconds(30);
  private static final Serde<String> TEXT = Serdes.String();
  private static final Serde<byte[]> BYTES = Serdes.ByteArray();

  private final String workload;
  private final Properties settings;

  /** Windows' updates go through the record cache, and are then held back until the close. */
  private final boolean suppresses;

  private record Bid(long auction, long bidder, long price, boolean web, long ts) {}

  /** Closed windows are emitted only by a record, and once a second, so it repeats the last. */
  private final class Ending extends ContextualFixedKeyProcessor<String, Bid, Bid> {
    private final CountDownLatch unfinished;
    private Cancellable timer;

    Ending(CountDownLatch unfinished) {
      this.unfinished = unfinished;
    }

    @Override
    public void process(FixedKeyRecord<String, Bid> record) {
      context().forward(record);
      if (record.value().auction() < 0) {
        Duration wait = Duration.ofMillis(2100);
        timer = context().schedule(wait, PunctuationType.WALL_CLOCK_TIME, now -> end(record));
      }
    }

    private void end(FixedKeyRecord<String, Bid> last) {
      timer.cancel();
      if (!suppresses) {
        context().forward(last);
      }
      unfinished.countDown();
    }
  }

  private Bids(String workload, Properties settings) {
    this.workload = workload;
    this.settings = settings;
    this.suppresses = Boolean.getBoolean("suppress");
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Properties settings = new Properties();
    for (int i = 6; i < args.length; i++) {
      String[] setting = args[i].split("=", 2);
      settings.put(setting[0], setting[1]);
    }
    Bids bids = new Bids(args[0], settings);
    int partitions = Integer.parseInt(args[1]);
    bids.run(args[2], args[3], partitions);
    System.gc();
    Path warm = Files.createFile(Path.of("warm"));
    while (Files.exists(warm)) {
      Thread.sleep(10);
    }
    bids.run(args[4], args[5], partitions);
  }

  private void run(String input, String output, int partitions) throws InterruptedException {
    settings.put("application.id", output);
    StreamsBuilder builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(settings)));
    CountDownLatch unfinished = new CountDownLatch(partitions);
    Consumed<String, Bid> consumed =
        Consumed.with(TEXT, Serdes.<Bid>serdeFrom((t, bid) -> null, (t, json) -> parse(json)))
            .withTimestampExtractor((record, previous) -> ((Bid) record.value()).ts());
    results(builder.stream(input, consumed).processValues(() -> new Ending(unfinished)), output);

    try (KafkaStreams streams = new KafkaStreams(builder.build(settings), settings)) {
      streams.setUncaughtExceptionHandler(
          error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
          });
      streams.start();
      // Closing finishes the record in hand, empties the caches and commits.
      unfinished.await();
    }
  }

  private void results(KStream<String, Bid> bids, String output) {
    TimeWindows minutes = TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), GRACE);
    switch (workload) {
      case "filter" ->
          bids.filter((key, bid) -> bid.web())
              .mapValues(Bids::picked)
              .to(output, Produced.with(TEXT, TEXT));
      case "running-aggregate" ->
          bids.groupByKey()
              .aggregate(() -> new byte[16], Bids::add, Materialized.with(TEXT, BYTES))
              .toStream()
              .mapValues((key, state) -> totals(key, "", state))
              .to(output, Produced.with(TEXT, TEXT));
      case "tumbling" -> write(windows(bids, minutes), 0, output);
      case "hopping" -> write(windows(bids, minutes.advanceBy(GAP)), 0, output);
      case "session" -> write(sessions(bids), GAP.toMillis(), output);
      default -> throw new IllegalArgumentException("no workload is named " + workload);
    }
  }

  private EmitStrategy emitting() {
    return suppresses ? EmitStrategy.onWindowUpdate() : EmitStrategy.onWindowClose();
  }

  private KTable<Windowed<String>, byte[]> windows(KStream<String, Bid> bids, TimeWindows windows) {
    return bids.groupByKey()
        .windowedBy(windows)
        .emitStrategy(emitting())
        .aggregate(() -> new byte[16], Bids::add, retained());
  }

  /** With the default retention, a window can expire before it has been emitted. */
  private <S extends StateStore> Materialized<String, byte[], S> retained() {
    Materialized<String, byte[], S> store = Materialized.with(TEXT, BYTES);
    return suppresses ? store : store.withRetention(Duration.ofSeconds(190));
  }

  private KTable<Windowed<String>, byte[]> sessions(KStream<String, Bid> bids) {
    return bids.groupByKey()
        .windowedBy(SessionWindows.ofInactivityGapAndGrace(GAP, GRACE))
        .emitStrategy(emitting())
        .aggregate(() -> new byte[16], Bids::add, Bids::merge, retained());
  }

  /** A session here ends at its last event, and elsewhere `beyond` that. */
  private void write(KTable<Windowed<String>, byte[]> windows, long beyond, String output) {
    if (suppresses) {
      windows = windows.suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()));
    }
    windows
        .toStream()
        .filter((window, state) -> state != null)
        .map((window, state) -> KeyValue.pair(window.key(), totals(window, beyond, state)))
        .to(output, Produced.with(TEXT, TEXT));
  }

  /** The state is two longs: the count and the sum. */
  private static byte[] add(String auction, Bid bid, byte[] state) {
    ByteBuffer before = ByteBuffer.wrap(state);
    return state(before.getLong() + 1, before.getLong() + bid.price());
  }

  private static byte[] merge(String auction, byte[] one, byte[] other) {
    ByteBuffer first = ByteBuffer.wrap(one);
    ByteBuffer second = ByteBuffer.wrap(other);
    return state(first.getLong() + second.getLong(), first.getLong() + second.getLong());
  }

  private static byte[] state(long bids, long spent) {
    return ByteBuffer.allocate(16).putLong(bids).putLong(spent).array();
  }

  private static Bid parse(byte[] json) {
    long auction = 0;
    long bidder = 0;
    long price = 0;
    long ts = 0;
    boolean web = false;
    try (JsonParser parser = JSON.createParser(json)) {
      parser.nextToken();
      while (parser.nextToken() == JsonToken.FIELD_NAME) {
        switch (parser.currentName()) {
          case "auction" -> auction = parser.nextLongValue(0);
          case "bidder" -> bidder = parser.nextLongValue(0);
          case "price" -> price = parser.nextLongValue(0);
          case "ts" -> ts = parser.nextLongValue(0);
          case "channel" -> web = "web".equals(parser.nextTextValue());
          default -> parser.nextToken();
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return new Bid(auction, bidder, price, web, ts);
  }

  private static String picked(Bid bid) {
    String who = "{\"auction\":" + bid.auction() + ",\"bidder\":" + bid.bidder();
    return who + ",\"cents\":" + bid.price() * 100 + "}";
  }

  private static String totals(Windowed<String> key, long beyond, byte[] state) {
    String start = ",\"window_start\":\"" + key.window().startTime();
    String end = "\",\"window_end\":\"" + Instant.ofEpochMilli(key.window().end() + beyond);
    return totals(key.key(), start + end + "\"", state);
  }

  private static String totals(String auction, String window, byte[] state) {
    ByteBuffer totals = ByteBuffer.wrap(state);
    String counted = "{\"auction\":" + auction + window + ",\"bids\":" + totals.getLong();
    return counted + ",\"spent\":" + totals.getLong() + "}";
  }
}
