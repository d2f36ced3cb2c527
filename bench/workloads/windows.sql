SELECT
    key,
    (value ->> 'auction')::BIGINT AS auction,
    epoch_ms((value ->> 'window_start')::TIMESTAMPTZ) AS window_start,
    epoch_ms((value ->> 'window_end')::TIMESTAMPTZ) AS window_end,
    (value ->> 'bids')::BIGINT AS bids,
    (value ->> 'spent')::BIGINT AS spent
FROM output
