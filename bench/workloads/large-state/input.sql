-- Every account is opened by one payment. The rest go to accounts drawn uniformly.
SELECT
    printf('%016x', hash(if(i < getvariable('keys'), i, (hash(i) % getvariable('keys'))::BIGINT))) AS key,
    (hash(i || 'price') % 100000)::BIGINT + 1 AS value,
    1735689600000 + i AS ts
FROM range(getvariable('events')) AS events(i)
