-- Bids on uniformly drawn auctions, spread evenly over whole minutes. `ts` is in milliseconds,
-- and moves in sevens, so that no two bids are exactly a session's gap apart.
SELECT
    (hash(i) % getvariable('keys'))::BIGINT AS auction,
    (hash(i || 'bidder') % 10000000)::BIGINT AS bidder,
    (hash(i || 'price') % 100000)::BIGINT + 1 AS price,
    ['web', 'android', 'iphone', 'partner'][(hash(i || 'channel') % 4)::BIGINT + 1] AS channel,
    'https://auctions.example/item/' || auction || '?from=' || channel AS url,
    1735689600000 + i * 60000 * getvariable('windows') // getvariable('events') // 7 * 7 AS ts,
    md5(i::VARCHAR) || md5(bidder::VARCHAR)[:12] AS extra
FROM range(getvariable('events')) AS events(i)
