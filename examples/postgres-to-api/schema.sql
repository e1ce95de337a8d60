CREATE TABLE customers (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name text NOT NULL,
  credit numeric(18, 2) NOT NULL DEFAULT 0,
  tags text[]
);

INSERT INTO customers (name, credit, tags) VALUES ('Ada', 10, '{early,vip}'), ('Grace', 0, NULL);
