--odps sql
--********************************************************************--
--同步订单 / the day's orders so far
--********************************************************************--
INSERT OVERWRITE TABLE ods_order PARTITION (ds = '${day}')
SELECT  order_id
        ,DECODE(city, 'Hangzhou', 1, 'Singapore', 2, 'Frankfurt', 3)
        ,cents DIV 100
        ,'paid'
FROM    orders
WHERE   TO_CHAR(ordered_at, 'yyyymmdd') = '${day}'
;
