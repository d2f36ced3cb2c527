CREATE TABLE bids (auction BIGINT, price BIGINT) WITH (${SOURCE});

CREATE TABLE results (auction BIGINT, bids BIGINT, spent BIGINT, PRIMARY KEY (auction) NOT ENFORCED)
WITH (${UPSERT}, 'key.format' = 'json');

INSERT INTO results SELECT auction, COUNT(*), SUM(price) FROM bids GROUP BY auction;
