${WINDOW_TABLES}
INSERT INTO results
SELECT CAST(auction AS STRING), auction, window_start, window_end, COUNT(*), SUM(price)
FROM TABLE(SESSION(TABLE bids PARTITION BY auction, DESCRIPTOR(event_time), INTERVAL '30' SECOND))
GROUP BY auction, window_start, window_end;
