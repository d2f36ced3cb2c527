CREATE TABLE payments (account BIGINT, amount BIGINT) WITH (${ENDLESS});

CREATE TABLE totals (account BIGINT, payments BIGINT, total BIGINT, PRIMARY KEY (account) NOT ENFORCED)
WITH (${UPSERT}, 'key.format' = 'json');

INSERT INTO totals SELECT account, COUNT(*), SUM(amount) FROM payments GROUP BY account;
