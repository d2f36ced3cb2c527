SELECT
    auction::VARCHAR AS key,
    auction,
    (ts // 30000 - back) * 30000 AS window_start,
    window_start + 60000 AS window_end,
    count(*) AS bids,
    sum(price)::BIGINT AS spent
FROM input, range(2) AS hops(back)
GROUP BY ALL
