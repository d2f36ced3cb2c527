CREATE TABLE bids (
    auction BIGINT,
    price BIGINT,
    ts BIGINT,
    event_time AS TO_TIMESTAMP_LTZ(ts, 3),
    WATERMARK FOR event_time AS event_time - INTERVAL '1' SECOND
) WITH (${SOURCE});

CREATE TABLE results (
    message_key STRING,
    auction BIGINT,
    window_start TIMESTAMP(3),
    window_end TIMESTAMP(3),
    bids BIGINT,
    spent BIGINT
) WITH (${APPEND});
