SELECT auction::VARCHAR AS key, auction, bidder, price * 100 AS cents FROM input WHERE channel = 'web'
