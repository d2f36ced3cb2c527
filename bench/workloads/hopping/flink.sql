${WINDOW_TABLES}
INSERT INTO results
SELECT CAST(auction AS STRING), auction, window_start, window_end, COUNT(*), SUM(price)
FROM TABLE(HOP(TABLE bids, DESCRIPTOR(event_time), INTERVAL '30' SECOND, INTERVAL '1' MINUTE))
GROUP BY auction, window_start, window_end;
