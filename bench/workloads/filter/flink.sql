CREATE TABLE bids (auction BIGINT, bidder BIGINT, price BIGINT, channel STRING) WITH (${SOURCE});

CREATE TABLE results (message_key STRING, auction BIGINT, bidder BIGINT, cents BIGINT) WITH (${APPEND});

INSERT INTO results
SELECT CAST(auction AS STRING), auction, bidder, price * 100 FROM bids WHERE channel = 'web';
