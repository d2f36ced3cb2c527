WITH marked AS (
    SELECT auction, price, ts, ts - lag(ts) OVER (PARTITION BY auction ORDER BY ts) > 30000 AS begins
    FROM input
), numbered AS (
    SELECT *, count(*) FILTER (begins) OVER (PARTITION BY auction ORDER BY ts) AS session FROM marked
)
SELECT
    auction::VARCHAR AS key,
    auction,
    min(ts) AS window_start,
    max(ts) + 30000 AS window_end,
    count(*) AS bids,
    sum(price)::BIGINT AS spent
FROM numbered
GROUP BY auction, session
