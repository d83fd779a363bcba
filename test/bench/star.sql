SELECT sum(price::bigint * discount) FROM sale JOIN calendar USING (day_id)
WHERE year = 1995 AND discount BETWEEN 2 AND 4 AND quantity < 22;
SELECT sum(price::bigint * discount) FROM sale JOIN calendar USING (day_id)
WHERE month_id = 199606 AND discount BETWEEN 5 AND 7 AND quantity BETWEEN 21 AND 30;
SELECT sum(price::bigint * discount) FROM sale JOIN calendar USING (day_id)
WHERE year = 1993 AND week = 11 AND discount > 7 AND quantity > 40;
SELECT year, brand, sum(revenue)
FROM sale JOIN calendar USING (day_id) JOIN product USING (product_id) JOIN seller USING (seller_id)
WHERE category = 'M34' AND continent = 'AFRICA' GROUP BY year, brand ORDER BY year, brand;
SELECT year, brand, sum(revenue)
FROM sale JOIN calendar USING (day_id) JOIN product USING (product_id) JOIN seller USING (seller_id)
WHERE brand BETWEEN 'M41-20' AND 'M41-27' AND continent = 'EUROPE'
GROUP BY year, brand ORDER BY year, brand;
SELECT year, brand, sum(revenue)
FROM sale JOIN calendar USING (day_id) JOIN product USING (product_id) JOIN seller USING (seller_id)
WHERE brand = 'M15-33' AND continent = 'ASIA' GROUP BY year, brand ORDER BY year, brand;
SELECT b.country, s.country, year, sum(revenue) AS revenue
FROM sale JOIN calendar USING (day_id) JOIN buyer b USING (buyer_id) JOIN seller s USING (seller_id)
WHERE b.continent = 'AMERICA' AND s.continent = 'AMERICA' AND year <= 1997
GROUP BY 1, 2, 3 ORDER BY year, revenue DESC;
SELECT b.city, s.city, year, sum(revenue) AS revenue
FROM sale JOIN calendar USING (day_id) JOIN buyer b USING (buyer_id) JOIN seller s USING (seller_id)
WHERE b.country = 'JAPAN' AND s.country = 'JAPAN' AND year <= 1997
GROUP BY 1, 2, 3 ORDER BY year, revenue DESC;
SELECT b.city, s.city, year, sum(revenue) AS revenue
FROM sale JOIN calendar USING (day_id) JOIN buyer b USING (buyer_id) JOIN seller s USING (seller_id)
WHERE b.city IN ('INDONESIA2', 'INDONESIA7') AND s.city IN ('INDONESIA2', 'INDONESIA7') AND year <= 1997
GROUP BY 1, 2, 3 ORDER BY year, revenue DESC;
SELECT b.city, s.city, sum(revenue) AS revenue
FROM sale JOIN calendar USING (day_id) JOIN buyer b USING (buyer_id) JOIN seller s USING (seller_id)
WHERE b.city IN ('ARGENTINA1', 'ARGENTINA4') AND s.country = 'ARGENTINA' AND month = 'Mar 1996'
GROUP BY 1, 2 ORDER BY revenue DESC;
SELECT year, b.country, sum(revenue - cost)
FROM sale JOIN calendar USING (day_id) JOIN buyer b USING (buyer_id) JOIN seller s USING (seller_id)
JOIN product USING (product_id)
WHERE b.continent = 'EUROPE' AND s.continent = 'EUROPE' AND maker IN ('M3', 'M5')
GROUP BY 1, 2 ORDER BY 1, 2;
SELECT year, s.country, category, sum(revenue - cost)
FROM sale JOIN calendar USING (day_id) JOIN buyer b USING (buyer_id) JOIN seller s USING (seller_id)
JOIN product USING (product_id)
WHERE b.continent = 'EUROPE' AND s.continent = 'EUROPE' AND year IN (1995, 1996) AND maker IN ('M3', 'M5')
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;
SELECT year, s.city, brand, sum(revenue - cost)
FROM sale JOIN calendar USING (day_id) JOIN buyer b USING (buyer_id) JOIN seller s USING (seller_id)
JOIN product USING (product_id)
WHERE b.continent = 'EUROPE' AND s.country = 'FRANCE' AND year IN (1995, 1996) AND category = 'M52'
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;
