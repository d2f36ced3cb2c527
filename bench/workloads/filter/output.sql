SELECT
    key,
    (value ->> 'auction')::BIGINT AS auction,
    (value ->> 'bidder')::BIGINT AS bidder,
    (value ->> 'cents')::BIGINT AS cents
FROM output
