SELECT output.key AS message_key, value ->> 'key' AS key, (value ->> 'total')::BIGINT AS total
FROM output
