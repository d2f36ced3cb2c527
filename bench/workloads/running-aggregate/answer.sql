SELECT auction, count(*) AS bids, sum(price)::BIGINT AS spent FROM input GROUP BY auction
