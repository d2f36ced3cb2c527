package tailrace.companion.internal.values;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.google.protobuf.ByteString;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The conformance suite checks the encoding against another library. These are its edges. */
class EntriesTest {
  private static ByteString encode(Object value) {
    Entries entries = new Entries(ByteString.EMPTY);
    entries.set("v", value);
    return entries.encode();
  }

  @Test
  void aWholeNumberTakesItsNarrowestForm() {
    Map<Long, String> forms =
        Map.of(
            127L,
            "7f",
            128L,
            "cc80",
            256L,
            "cd0100",
            65536L,
            "ce00010000",
            1L << 32,
            "cf0000000100000000",
            -32L,
            "e0",
            -128L,
            "d080",
            -129L,
            "d1ff7f",
            -32769L,
            "d2ffff7fff",
            -(1L << 31) - 1,
            "d3ffffffff7fffffff");
    forms.forEach(
        (number, hex) ->
            assertEquals("81a176" + hex, HexFormat.of().formatHex(encode(number).toByteArray())));
  }

  @Test
  void aDecimalLosesOnlyTheZerosPastItsLastDigit() {
    BigDecimal price = new BigDecimal("123.45");
    assertEquals(encode(price.setScale(35)), encode(price.setScale(40)));
  }

  @Test
  void numbersAndTimesSurviveAroundEveryPowerOfTwo() {
    for (int shift = 0; shift < Long.SIZE; shift++) {
      for (long number :
          new long[] {(1L << shift) - 1, 1L << shift, -(1L << shift), ~(1L << shift)}) {
        Instant second = Instant.ofEpochSecond(number % (1L << 40));
        List<Object> values =
            List.of(
                number,
                Times.fromMicros(number),
                second,
                BigDecimal.valueOf(number, 3),
                LocalDate.ofEpochDay((int) number));
        assertEquals(values, new Entries(encode(values)).get("v"));
      }
    }
  }

  @Test
  void theHeaderWidensAndNarrowsWithTheCount() {
    Entries entries = new Entries(encode(0L));
    for (long count = 2; count < 20; count++) {
      entries.set("n" + count, count);
      assertEquals(entries.toMap(), new Entries(entries.encode()).toMap());
    }
    for (long count = 2; count < 20; count++) {
      entries.remove("n" + count);
    }
    assertEquals(encode(0L), entries.encode());
    entries.remove("v");
    assertEquals(ByteString.EMPTY, entries.encode());
  }

  @Test
  void bytesThatAreCutShortAreAnErrorAndNeverAValue() {
    ByteString whole = encode(List.of("text", 1L << 40, Map.of("at", Instant.EPOCH), new byte[3]));
    for (int length = 1; length < whole.size(); length++) {
      ByteString part = whole.substring(0, length);
      assertThrows(IllegalStateException.class, () -> new Entries(part).get("v"));
    }
  }
}
