${WINDOW_TABLES}
INSERT INTO results
SELECT CAST(auction AS STRING), auction, window_start, window_end, COUNT(*), SUM(price)
FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(event_time), INTERVAL '1' MINUTE))
GROUP BY auction, window_start, window_end;
