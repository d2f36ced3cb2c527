package tailrace.companion.internal.values;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.Instant;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Writes values as docs/companion-protocol.md defines them, to a buffer that is used again. */
public final class Packer {
  static final int TIMESTAMP = -1;
  static final int DATE = 1;
  static final int DECIMAL = 2;
  static final int DEEPEST = 128;

  private static final int DECIMAL_DIGITS = 38;
  private static final String KINDS =
      "null, Boolean, a whole number, Double, BigDecimal, String, byte[], LocalDate, Instant, "
          + "or a List or Map of those";

  private byte[] bytes = new byte[64];
  private int length;

  /** Holds what is written in its first {@link #length} bytes, until the next write. */
  public byte[] bytes() {
    return bytes;
  }

  public int length() {
    return length;
  }

  public void clear() {
    length = 0;
  }

  /** Writes a value that is inside {@code depth} lists and maps. */
  public void value(Object value, int depth) {
    if (Numbers.isPrimitiveInteger(value)) {
      integer(((Number) value).longValue());
    } else if (value instanceof String text) {
      string(Utf8.encode(text));
    } else if (value instanceof List<?> items) {
      list(items, deeper(items, depth));
    } else if (value instanceof Map<?, ?> entries) {
      map(entries, deeper(entries, depth));
    } else {
      scalar(value);
    }
  }

  void string(byte[] text) {
    if (text.length < 32) {
      put(0xa0 | text.length);
    } else {
      sized(0xd9, text.length);
    }
    raw(text, 0, text.length);
  }

  void mapHeader(int size) {
    containerHeader(0x80, 0xde, size);
  }

  private void raw(byte[] source, int start, int count) {
    reserve(count);
    System.arraycopy(source, start, bytes, length, count);
    length += count;
  }

  private void scalar(Object value) {
    if (value == null) {
      put(0xc0);
    } else if (value instanceof Boolean flag) {
      put(flag ? 0xc3 : 0xc2);
    } else if (value instanceof Double || value instanceof Float) {
      tagged(0xcb, Double.doubleToRawLongBits(((Number) value).doubleValue()), 8);
    } else if (value instanceof BigInteger big) {
      bigInteger(big);
    } else if (value instanceof BigDecimal decimal) {
      decimal(decimal);
    } else if (value instanceof byte[] blob) {
      sized(0xc4, blob.length);
      raw(blob, 0, blob.length);
    } else if (value instanceof LocalDate) {
      put(0xd6);
      tagged(DATE, Times.toDays(value), 4);
    } else if (Times.isMoment(value)) {
      timestamp(Times.fromMicros(Times.toMicros(value)));
    } else {
      throw new Misfit(value, KINDS);
    }
  }

  private static int deeper(Object container, int depth) {
    if (depth >= DEEPEST) {
      throw new Misfit(container, "values nested at most " + DEEPEST + " deep");
    }
    return depth + 1;
  }

  private void list(List<?> items, int depth) {
    // A copy, so that the header is right even if another thread changes the list.
    Object[] all = items.toArray();
    containerHeader(0x90, 0xdc, all.length);
    for (int place = 0; place < all.length; place++) {
      try {
        value(all[place], depth);
      } catch (Misfit misfit) {
        throw misfit.within("[" + place + "]");
      }
    }
  }

  private void map(Map<?, ?> entries, int depth) {
    List<Map.Entry<?, ?>> all = List.copyOf(entries.entrySet());
    mapHeader(all.size());
    for (Map.Entry<?, ?> entry : all) {
      Object key = entry.getKey();
      if (!(key instanceof String) && Numbers.toBigInteger(key) == null) {
        throw new Misfit(key, "only strings and whole numbers as a map's keys");
      }
      try {
        value(key, depth);
        value(entry.getValue(), depth);
      } catch (Misfit misfit) {
        throw misfit.within("." + key);
      }
    }
  }

  private void integer(long value) {
    if (value >= -32 && value < 128) {
      put((int) value);
      return;
    }
    int bits = 64 - Long.numberOfLeadingZeros(value < 0 ? ~value << 1 : value);
    int step = 32 - Integer.numberOfLeadingZeros((bits - 1) >> 3);
    tagged((value < 0 ? 0xd0 : 0xcc) + step, value, 1 << step);
  }

  private void bigInteger(BigInteger value) {
    if (value.bitLength() < 64) {
      integer(value.longValue());
    } else if (Numbers.toUnsignedBits(value) != null) {
      tagged(0xcf, value.longValue(), 8);
    } else {
      throw new Misfit(value, "whole numbers from -2^63 to 2^64 - 1");
    }
  }

  private void decimal(BigDecimal value) {
    // Zeros past the 38th digit or place can go without changing the number.
    long wholeDigits = Math.max(0, (long) value.precision() - value.scale());
    int scale = (int) Math.max(0, Math.min(value.scale(), DECIMAL_DIGITS - wholeDigits));
    BigDecimal exact = Numbers.toDecimal(value, DECIMAL_DIGITS, scale);
    if (exact == null) {
      throw new Misfit(value, "a decimal of at most 38 digits and 38 places");
    }
    tagged(0xc7, 17, 1);
    tagged(DECIMAL, scale, 1);
    bigEndian(exact.unscaledValue().shiftRight(64).longValue(), 8);
    bigEndian(exact.unscaledValue().longValue(), 8);
  }

  private void timestamp(Instant value) {
    long seconds = value.getEpochSecond();
    if (seconds >>> 32 == 0 && value.getNano() == 0) {
      put(0xd6);
      tagged(TIMESTAMP, seconds, 4);
    } else if (seconds >>> 34 == 0) {
      put(0xd7);
      tagged(TIMESTAMP, (long) value.getNano() << 34 | seconds, 8);
    } else {
      tagged(0xc7, 12, 1);
      tagged(TIMESTAMP, value.getNano(), 4);
      bigEndian(seconds, 8);
    }
  }

  private void containerHeader(int shortTag, int tag16, int size) {
    if (size < 16) {
      put(shortTag | size);
    } else if (size < 1 << 16) {
      tagged(tag16, size, 2);
    } else {
      tagged(tag16 + 1, size, 4);
    }
  }

  /** The tags for sizes of one, two and four bytes follow each other. */
  private void sized(int tag8, int size) {
    if (size < 1 << 8) {
      tagged(tag8, size, 1);
    } else if (size < 1 << 16) {
      tagged(tag8 + 1, size, 2);
    } else {
      tagged(tag8 + 2, size, 4);
    }
  }

  private void tagged(int tag, long value, int width) {
    put(tag);
    bigEndian(value, width);
  }

  private void bigEndian(long value, int width) {
    reserve(width);
    for (int shift = 8 * (width - 1); shift >= 0; shift -= 8) {
      bytes[length++] = (byte) (value >>> shift);
    }
  }

  private void put(int oneByte) {
    reserve(1);
    bytes[length++] = (byte) oneByte;
  }

  private void reserve(int count) {
    if (count > bytes.length - length) {
      bytes = Arrays.copyOf(bytes, Math.max(Math.addExact(length, count), 2 * bytes.length));
    }
  }
}
