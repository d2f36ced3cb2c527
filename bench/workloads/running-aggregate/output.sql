-- An auction's records share a partition, so the last that was read is the last that was written.
SELECT
    (value ->> 'auction')::BIGINT AS auction,
    arg_max((value ->> 'bids')::BIGINT, number) AS bids,
    arg_max((value ->> 'spent')::BIGINT, number) AS spent
FROM output
GROUP BY auction
